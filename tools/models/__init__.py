"""Forward passes, pretrained weights and export."""
