"""Taking a request with documents apart into its pages, and reading one page as a request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorgate.contract.request import Page, Request, Value
from tensorgate.errors import GatewayError
from tensorgate.interface.prepared import PagedRequest
from tensorgate.records import Record
from tensorgate.tensors.dtypes import Tensors


@dataclass
class PageBody(Record):
    """What stands for the body of one page's request."""

    input: str
    page: Page | bytes
    others: Tensors
    outputs: Sequence[str]
    parameters: Mapping[str, Any]
    size: int
    """Its share of the document's bytes, which count against the limit of a queue."""


def by_pages(request: Request, name: str, others: Tensors) -> PagedRequest:
    from tensorgate.pictures.pixels import list_pages

    paged = PagedRequest(name, [], [], others, request.parameters or {})
    try:
        pages = list_pages(request.inputs[name])
    except GatewayError as error:
        raise error.within(f"input '{name}'") from None
    for page in pages:
        file, index, is_pdf = (
            (page.file, page.index, page.is_pdf) if isinstance(page, Page) else (page, None, False)
        )
        if not paged.files or paged.files[-1] is not file:
            assert isinstance(file, bytes)
            paged.files.append(file)
        paged.pages.append((len(paged.files) - 1, index, is_pdf))
    return paged


def read_page(body: PageBody, options: Mapping[str, str], interface: object) -> Request:
    inputs = {name: Value(array, raw=True) for name, array in body.others.items()}
    return Request({**inputs, body.input: Value(body.page)}, list(body.outputs), parameters=body.parameters)
