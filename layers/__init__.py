"""The adaptation losses in NumPy. The compiled layers are part of `caffe`."""
