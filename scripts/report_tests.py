"""Adds up JUnit reports from GoogleTest and pytest, and prints each skipped test with its reason.

ctest sees only each test program's exit status, so without this a skipped test looks like a pass.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree


def reason_of(skipped: ElementTree.Element) -> str:
    """GoogleTest puts the file and line first, on a line of their own."""
    lines = skipped.get("message", "").strip().splitlines()
    return lines[-1] if lines else "no reason was given"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the reports, as *.xml")
    parser.add_argument("--forbid-skips", action="store_true")
    options = parser.parse_args()

    passed = failed = 0
    skips: defaultdict[str, list[str]] = defaultdict(list)
    for report in sorted(options.folder.glob("*.xml")):
        for case in ElementTree.parse(report).iter("testcase"):
            name = f"{case.get('classname')}.{case.get('name')}"
            if case.find("failure") is not None or case.find("error") is not None:
                failed += 1
            elif (skipped := case.find("skipped")) is not None:
                skips[reason_of(skipped)].append(name)
            elif case.get("status") == "notrun":
                skips["disabled"].append(name)
            else:
                passed += 1

    for reason, names in skips.items():
        print(f"Skipped: {reason}", *(f"  {name}" for name in names), sep="\n")
    print(f"{passed} passed, {failed} failed, {sum(map(len, skips.values()))} skipped")
    if skips and options.forbid_skips:
        sys.exit("No test may skip here, since the public test files and the tools are present.")
    if failed or not passed:
        sys.exit(1)


if __name__ == "__main__":
    main()
