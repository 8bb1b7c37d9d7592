"""Open ProstateX-0000 and our objects in OHIF, and check that the segment lies on the lesion.

Not part of CI. Install the Debian packages that .ci/run names, run `predict --dicom --out result`
on that exam's DICOM folders, and then:

    npm pack @ohif/app@3.12.10 && tar xzf ohif-app-3.12.10.tgz
    python -m tests.export.open_in_ohif package/dist EXAM_FOLDER result/dicom screenshots

The browser joins the PACS's network namespace, so it can reach nothing else.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlparse

import numpy as np
import pydicom
from PIL import Image
from playwright.sync_api import sync_playwright

from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from tests.export.orthanc import ADDRESS, orthanc

CONFIG = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "disableConfirmationPrompts": True,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                "qidoRoot": f"{ADDRESS}/dicom-web",
                "wadoRoot": f"{ADDRESS}/dicom-web",
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
            },
        }
    ],
}
# Where OHIF itself draws each LPS position that lies in the slice on show.
ON_SCREEN = """positions => {
    const id = services.viewportGridService.getActiveViewportId();
    const viewport = services.cornerstoneViewportService.getCornerstoneViewport(id);
    const {focalPoint, viewPlaneNormal} = viewport.getCamera();
    const box = viewport.element.getBoundingClientRect();
    const depth = p => p.reduce((sum, mm, i) => sum + (mm - focalPoint[i]) * viewPlaneNormal[i], 0);
    return positions.filter(p => Math.abs(depth(p)) < 1)
        .map(p => viewport.worldToCanvas(p)).map(([x, y]) => [box.top + y, box.left + x]);
}"""
JUMP = "imageIndex => commandsManager.runCommand('jumpToImage', {imageIndex})"
LESION_IMAGE = 10
DRAWING_MS = 8000  # WebGL in software is slow, and tells nobody when it is done.


def main(app, exam, objects, screenshots):
    screenshots.mkdir(exist_ok=True)
    study = pydicom.dcmread(next(objects.glob("*_summary.dcm"))).StudyInstanceUID
    lesions = read_3d(Source(exam / "lesions.nii.gz"), [])
    lesion_mm = lesions.grid.positions_mm(np.argwhere(lesions.data))

    def serve(route):
        name = urlparse(route.request.url).path[1:]
        if name == "app-config.js":
            route.fulfill(body=f"window.config = {json.dumps(CONFIG)}")
        else:
            route.fulfill(path=app / (name if (app / name).is_file() else "index.html"))

    with TemporaryDirectory() as folder, orthanc(Path(folder)) as pacs, sync_playwright() as driver:
        pacs.store(*filter(Path.is_dir, exam.iterdir()), objects)
        launcher = Path(folder, "chromium")
        command = shlex.join([*pacs.join, shutil.which("chromium")])
        launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        launcher.chmod(0o700)
        browser = driver.chromium.launch(executable_path=launcher)
        context = browser.new_context(viewport={"width": 1400, "height": 1000})
        context.route(lambda url: "/dicom-web/" not in url, serve)
        context.add_init_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.goto(f"{ADDRESS}/viewer?StudyInstanceUIDs={study}")
        page.get_by_text("RESEARCH ONLY summary").first.wait_for()
        page.wait_for_timeout(DRAWING_MS)
        for subject in "summary", "fused map", "candidates", "probability":
            page.get_by_text(f"RESEARCH ONLY {subject}").first.dblclick()
            page.wait_for_timeout(DRAWING_MS)
            if subject in ("fused map", "candidates"):
                page.evaluate(JUMP, LESION_IMAGE - 1)
                page.wait_for_timeout(DRAWING_MS)
            page.screenshot(path=screenshots / f"{subject}.png")
            if subject == "candidates":
                places = np.array(page.evaluate(ON_SCREEN, lesion_mm.tolist()), int)

    pixels = np.asarray(Image.open(screenshots / "candidates.png").convert("RGB")).astype(int)
    red, _, blue = pixels[*places.T].T
    share = np.mean(red - blue > 30)  # The T2 is grey, and the segment orange.
    print(f"The segment covers {share:.0%} of the lesion's {len(places)} voxels in that slice.")
    assert share > 0.5


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
