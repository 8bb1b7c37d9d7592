from prostate_da.features.images import WorkingImages
from prostate_da.features.plane import WorkingPlane


def working_images(images, mask, spacing_mm):
    plane = WorkingPlane(mask, spacing_mm, 0.8)
    return WorkingImages(plane, {name: plane.resample(image) for name, image in images.items()})
