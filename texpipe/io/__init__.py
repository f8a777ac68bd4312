"""Images, label maps, sheets, folders and the HDF5 store."""
