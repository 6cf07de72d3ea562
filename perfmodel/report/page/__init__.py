"""One self-contained HTML page for a folder of results. Vega-Lite draws it, from a copy inside the page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perfmodel.core.errors import InputError
from perfmodel.formats.atomic import replacing
from perfmodel.formats.documents import FORMAT_VERSION
from perfmodel.report.page.fit_page import fit_page
from perfmodel.report.page.study_page import study_page
from perfmodel.studies.results.result_folder import FIGURES, REPORT, is_our_page
from perfmodel.studies.results.stored_results import StoredStudy, read_results

_EXPORT = "window.vegaEmbed = vegaEmbed;"


def write_report(folder: Path, figures: str | None = None, axes: Sequence[str] | None = None) -> dict[str, Any]:
    """`figures` is "png" or "svg", to save each figure as well."""
    try:
        import jinja2
        import vl_convert
    except ImportError:
        raise InputError('a report needs Vega-Lite. In the clone, run: pip install ".[report]"') from None
    results, path = read_results(folder), folder / REPORT
    if path.exists() and not is_our_page(path):
        raise InputError(f"{path} exists and is not one of our pages. Move it away first.")
    try:
        page = study_page(folder, results, axes) if isinstance(results, StoredStudy) else fit_page(results)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the results in {folder} are damaged ({error!r}). Write them again.") from None

    charts = {name: chart for section in page.sections for name, chart in section.charts.items()}
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__name__, ""), autoescape=True, trim_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    library = vl_convert.javascript_bundle(_EXPORT).replace("</script", r"<\/script").replace("<!--", r"\x3C!--")
    with replacing(path) as temporary:
        text = templates.get_template("page.html").render(
            page=page, charts=charts, library=library, format_version=FORMAT_VERSION
        )
        temporary.write_text(text, encoding="utf-8", errors="replace")
    saved = [folder / FIGURES / f"{name}.{figures}" for name in charts] if figures else []
    for each, chart in zip(saved, charts.values(), strict=False):
        with replacing(each) as temporary:
            if figures == "png":
                temporary.write_bytes(vl_convert.vegalite_to_png(chart, scale=1.5, allowed_base_urls=[]))
            else:
                temporary.write_text(vl_convert.vegalite_to_svg(chart, allowed_base_urls=[]), encoding="utf-8")
    return {"format_version": FORMAT_VERSION, "page": str(path), "figures": list(map(str, saved))}
