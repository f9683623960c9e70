_target_: method.Damped
power: 0.5
