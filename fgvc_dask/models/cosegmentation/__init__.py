"""A fitted `Cosegmenter`, and the methods by which it turns pixels into a mask."""
