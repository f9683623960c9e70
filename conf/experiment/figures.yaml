# Every figure, apart from those that set `in_all: false`.
name: figures
