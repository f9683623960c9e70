# Start from a saved fit: a .npz file or a run's folder.
name: saved
path: ???
