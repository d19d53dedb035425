"""What a loaded run, or the pretrained image model, can do."""
