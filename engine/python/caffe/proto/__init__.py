"""Caffe's protocol buffer messages."""
