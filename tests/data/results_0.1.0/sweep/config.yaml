dataset: toy
model: ntf
max_iter: '5'
pictures: 'false'
model.rank: 2,3
project: ntdlab
