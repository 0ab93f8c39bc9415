"""Turns PyTorch modules into graphs that Starling can run, and checks them."""
