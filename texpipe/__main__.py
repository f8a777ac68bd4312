from texpipe.cli import main

main()
