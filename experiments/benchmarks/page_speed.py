"""How long the live page takes to follow a control, in Debian's chromium.

    python experiments/benchmarks/page_speed.py

docs/benchmarks.md has the current figures. Exits with 1 if the target is missed.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from checks import Check, report
from commands import PERFMODEL, run
from playwright.sync_api import sync_playwright

WORK = "explain rebel100 llm-step model=llama-3.1-70b weight_dtype=fp8 batch=8 context_tokens=4096"
MEAN_UPDATE_MS = """() => {
  const field = document.querySelector('input[name="dies"]');
  const started = performance.now();
  for (let update = 0; update < 100; update++) {
    field.value = 2 + (update % 4);
    field.dispatchEvent(new Event("input"));
    document.body.offsetHeight;  // waits for the layout
  }
  return (performance.now() - started) / 100;
}"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run([*PERFMODEL, *WORK.split(), "--page", str(path := Path(folder, "page.html"))], Path(folder))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(path.as_uri())
        page.wait_for_selector("#live[data-drawn]")
        checks = [Check("the page, KB", path.stat().st_size / 1e3)]
        checks.append(Check("an update, ms", page.evaluate(MEAN_UPDATE_MS), at_most=50))
    sys.exit(not report(checks))


if __name__ == "__main__":
    main()
