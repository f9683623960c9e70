_target_: method.Peaks
name: peaks
noise: 0.01
ranks: {cp: 4, tucker: [4, 4, 4], matrix: 4}
