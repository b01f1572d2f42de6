"""These modules schedule a tensor program that has tiles: its buffers, its blocks, and the regions between them."""
