output: results
