"""`c2dan selftest`: the fast CPU code against Caffe's stock layers, and the GPU against the CPU."""
