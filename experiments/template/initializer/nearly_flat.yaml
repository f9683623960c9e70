_target_: method.nearly_flat
jitter: 0.5
