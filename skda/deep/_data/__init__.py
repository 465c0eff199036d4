"""Arrays, datasets and pictures as rows on a device, with their scaling and their noise."""
