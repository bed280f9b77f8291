"""The checkout's Docker files, changed to build from a deployment's archive of the product."""

import posixpath
import re

from stackctl.product import Files

ARCHIVE = ".stack/product.tar.gz"
# By the build context in the checkout.
DOCKERFILES = {
    ".": "Dockerfile",
    "extras": ".stack/extras.Dockerfile",
    "standins/databricks": ".stack/databricks.Dockerfile",
    "standins/sftp": ".stack/sftp.Dockerfile",
}
IN_THE_DEPLOYMENT = (
    *("requirements/airflow.txt", "requirements/dbt.txt", "config/defaults.env", "config/image.sh"),
    *("packages.txt", "requirements.txt"),
)
STANDINS = "sftp|sample-data|databricks"


def for_deployment(source: Files, defaults: dict[str, str], *, samples: bool) -> dict[str, str]:
    compose = compose_file(source["docker-compose.yml"].decode(), defaults)
    return {
        ".dockerignore": "*\n" + "".join(f"!{path}\n" for path in (ARCHIVE, *IN_THE_DEPLOYMENT)),
        "docker-compose.yml": compose if samples else _without_samples(compose),
        **{
            path: _dockerfile(source[posixpath.normpath(f"{context}/Dockerfile")].decode(), context)
            for context, path in DOCKERFILES.items()
        },
    }


def compose_file(text: str, defaults: dict[str, str], root: str = ".") -> str:
    """`root` is the way from the file's folder to the deployment's."""
    for setting, value in defaults.items():
        text = re.sub(rf"\$\{{{setting}:-[^}}]*\}}", f"${{{setting}:-{value}}}", text)
    for context, path in DOCKERFILES.items():
        in_checkout = posixpath.normpath(f"{root}/{context}")
        text = text.replace(f"{{context: {in_checkout}, args", f"{{context: {root}, dockerfile: {path}, args")
    return text


def _without_samples(compose: str) -> str:
    """Compose builds a service even if it has no replicas, but not if its profile is off."""
    compose = re.sub(rf"(?m)^  (?:{STANDINS}):\n", r"\g<0>    profiles: [standins]\n", compose)
    return re.sub(rf"(?m)^ +(?:(?:{STANDINS}): \{{condition.*|.*# For the samples\.)\n", "", compose)


def _dockerfile(text: str, context: str) -> str:
    def copy(match: re.Match[str]) -> str:
        *sources, target = match[1].split()
        if (context == "." and sources[0] in IN_THE_DEPLOYMENT) or sources[0].startswith("--from"):
            return match[0]
        return " ".join(
            ["COPY --from=product", *(posixpath.normpath(f"/product/{context}/{s}") for s in sources), target]
        )

    unpack = f"FROM ${{BASE_IMAGE}} AS product\nADD {ARCHIVE} /product/\n\nFROM "
    return re.sub(r"(?m)^FROM ", unpack, re.sub(r"(?m)^COPY (.*)", copy, text), count=1)
