# Xu and Yin's block projected gradient.
name: bcd
