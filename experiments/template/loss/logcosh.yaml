_target_: method.LogCosh
width: 0.1
