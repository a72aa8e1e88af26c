"""What an image looks like, place by place."""
