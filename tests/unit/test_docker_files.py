"""A deployment's Dockerfiles take the owner's files from its folder, and all others from the archive."""

import re

import pytest

from stackctl import product
from stackctl.scaffold import docker_files


@pytest.mark.parametrize("context", docker_files.DOCKERFILES)
def test_only_the_airflow_image_copies_from_the_deployments_folder(context):
    written = docker_files.for_deployment(product.files(), {}, samples=True)
    copied = re.findall(r"(?m)^COPY (?!--from).*", written[docker_files.DOCKERFILES[context]])
    assert bool(copied) == (context == "."), copied
