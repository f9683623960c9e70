# The library's choice.
name: auto
