"""MkDocs hooks: a page for each saved notebook, and formulas as MathML, which needs no script."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File
from nbconvert import MarkdownExporter

import hdpzoo

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
# The theme styles only the tables that have no class.
PANDAS_STYLE = re.compile(r'<style scoped>.*?</style>| border="1" class="dataframe"', re.DOTALL)


def on_files(files, config):
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        text, resources = MarkdownExporter().from_filename(path, {"unique_key": path.stem})
        text = PANDAS_STYLE.sub("", text).replace(".ipynb)", ".md)").replace("](../docs/", "](../")
        text += f"\n\n[Download this notebook]({path.name})\n"
        contents = {f"{path.stem}.md": text, path.name: path.read_bytes(), **resources["outputs"]}
        for name, content in contents.items():
            files.append(File.generated(config, f"notebooks/{name}", content=content))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "api.md":
        missing = set(hdpzoo.__all__) - set(re.findall(r"::: hdpzoo\.(\w+)", markdown))
        if missing:
            raise PluginError(f"docs/api.md lacks these public names: {sorted(missing)}.")
    # The guides link to the notebooks as they lie in the repository.
    return re.sub(r"\]\(\.\./(notebooks/\w+)\.ipynb\)", r"](\1.md)", markdown)


def on_page_content(content, **_):
    def mathml(match):
        display = "block" if match[1] == "div" else "inline"
        # The converter puts no space around this relation, or after this function.
        latex = html.unescape(match[2]).replace(r"\sim", r"\;\sim\;").replace(r"\log ", r"\log\, ")
        return convert(latex, display=display)

    return FORMULA.sub(mathml, content)
