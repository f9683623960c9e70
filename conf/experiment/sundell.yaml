# The sediment figure on the authors' data, which is downloaded once unless you give its path.
in_all: false
locations: [path]  # another path to the same data makes no variant
path: null  # the sinks workbook, or its folder
top: 10
rank: null
restarts: 5
loss: ls
solver: auto
max_iter: 2000
quick: {top: 5, restarts: 1, max_iter: 30}
