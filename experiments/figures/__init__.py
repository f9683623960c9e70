"""The figures: a module and a file in conf/experiment each. docs/figures.md says how to add one."""
