"""Results as JUnit XML, which CI systems display."""

import re
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from stackctl.errors import Problem
from stackctl.verify.results import Outcome, Result

TAGS = {Outcome.FAILED: "failure", Outcome.NOT_RUN: "skipped"}
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # Colour codes, for one.


def write(file: Path, results: list[Result]) -> None:
    root = Element("testsuites")
    for dag_id, group in groupby(results, lambda result: result.dag_id):
        _add_suite(root, dag_id, list(group))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise Problem(f"Cannot write {file}: {error.strerror}. Give --junit another path.") from None


def _add_suite(root: Element, dag_id: str, results: list[Result]) -> None:
    outcomes = [result.outcome for result in results]
    suite = SubElement(
        root,
        "testsuite",
        name=dag_id,
        tests=str(len(results)),
        failures=str(outcomes.count(Outcome.FAILED)),
        skipped=str(outcomes.count(Outcome.NOT_RUN)),
    )
    for result in results:
        case = SubElement(suite, "testcase", classname=dag_id, name=result.name, time=f"{result.seconds:.3f}")
        if tag := TAGS.get(result.outcome):
            detail = NOT_IN_XML.sub("\ufffd", result.detail)
            SubElement(case, tag, message=detail.partition("\n")[0]).text = detail
