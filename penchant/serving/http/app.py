"""The routes. Each verb is `POST /<verb>`, with its Python keywords as a JSON object."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json

from penchant.errors import InputError
from penchant.serving import browsing, lists, questions
from penchant.serving.http import schemas
from penchant.serving.http.monitoring import Metrics, TimingMiddleware
from penchant.serving.http.reloading import LiveModel
from penchant.serving.results import Columns, as_rows
from penchant.serving.served import ServedModel

PAGE = Path(__file__).parent / "page"
PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
PROBLEMS: dict[int | str, dict[str, Any]] = {
    400: {"model": schemas.Problem, "description": "The model cannot answer that, or the body is not JSON."},
    413: {"description": f"The body has over {schemas.MAX_BODY_BYTES:,} bytes."},
    422: {"model": schemas.Problem, "description": "The body does not fit the schema or its limits."},
}


def create_app(live: LiveModel, hosts: Sequence[str] = (), token: str | None = None) -> FastAPI:
    """The ASGI app.

    Args:
        live: The model.
        hosts: The names that the Host header may have. With none, it may have any.
        token: If given, whatever tells of the model or its users needs the header `Authorization: Bearer TOKEN`.
    """

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with live.following():
            yield

    metrics = Metrics()
    app = FastAPI(
        title="Penchant",
        version=version("penchant"),
        lifespan=lifespan,
        max_body_size=schemas.MAX_BODY_BYTES,
        docs_url=None,  # those pages load their scripts from other sites
        redoc_url=None,
        telemetry={"logs": False},  # it would record the bodies of invalid requests
        exception_handlers={InputError: _refused, RequestValidationError: _invalid},
    )
    guards = [Depends(_token_check(token))] if token else []
    app.include_router(_verbs(live), dependencies=guards)

    @app.get("/about", dependencies=guards)
    def about() -> schemas.About:
        """What is being served."""
        served = live.served
        counts, columns = served.metrics["data"], served.catalog.columns
        return schemas.About(
            model=served.metrics["model"],
            users=counts["users"],
            items=counts["items"],
            item_columns=[] if columns is None else columns.column_names,
            has_dates=served.has_times and served.reading.calendar,
        )

    @app.get("/metrics", dependencies=guards, response_class=PlainTextResponse)
    def prometheus_metrics() -> Response:
        return Response(metrics.text(is_stale=live.problem is not None), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> schemas.Health:
        """It needs no token, and answers 200 as long as any model is served."""
        problem, loaded = live.problem, live.loaded.isoformat()
        return schemas.Health(status="stale" if problem else "ok", problem=problem, loaded=loaded)

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    app.mount("/page", StaticFiles(directory=PAGE))
    if hosts:
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    app.add_middleware(TimingMiddleware, metrics=metrics)
    return app


def _verbs(live: LiveModel) -> APIRouter:
    router = APIRouter(responses=PROBLEMS)

    def post(path: str) -> Callable:
        return router.post(path, response_model=schemas.Results)

    async def in_thread(verb: Callable[..., Columns], request: schemas.Request) -> Response:
        return await asyncio.to_thread(_answer, verb, live.served, request)

    @post("/recommend")
    async def recommend(request: schemas.Recommend) -> Response:
        """The best items for known users, or for the visitor of a history."""
        if _is_quick(served := live.served, request):
            return _answer(_whole_lists, served, request)
        return await in_thread(_whole_lists, request)

    @post("/predict")
    async def predict(request: schemas.Predict) -> Response:
        """The score of each pair."""
        return await in_thread(questions.predict, request)

    @post("/similar")
    async def similar(request: schemas.Similar) -> Response:
        """The items most like an item, or the users most like a user."""
        return await in_thread(questions.similar, request)

    @post("/explain")
    async def explain(request: schemas.Explain) -> Response:
        """The parts of a pair's score."""
        return await in_thread(questions.explain, request)

    @post("/audience")
    async def audience(request: schemas.Audience) -> Response:
        """The users who score an item highest."""
        return await in_thread(questions.audience, request)

    @post("/search")
    async def search(request: schemas.Search) -> Response:
        """Users or items whose id or title contains the text."""
        return await in_thread(browsing.search, request)

    @post("/history")
    async def history(request: schemas.History) -> Response:
        """A user's latest items."""
        return await in_thread(browsing.history, request)

    return router


def _whole_lists(served: ServedModel, **keywords: Any) -> Columns:
    [columns] = lists.recommend(served, rows_at_once=schemas.MAX_LISTED, **keywords)
    return columns


def _is_quick(served: ServedModel, request: schemas.Recommend) -> bool:
    """Whether the answer takes about as long as handing the work to a thread would."""
    is_plain = request.model_fields_set <= {"users", "k", "exclude_seen"} and request.user_count == 1
    return is_plain and served.scorer.model is served.vectors


def _answer(verb: Callable[..., Columns], served: ServedModel, request: schemas.Request) -> Response:
    rows = as_rows(verb(served, **request.keywords()))
    return Response(to_json({"results": rows}, inf_nan_mode="null", fallback=str), media_type="application/json")


def _token_check(token: str) -> Callable:
    async def check(given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> None:
        if not secrets.compare_digest(given.credentials.encode(), token.encode()):
            raise HTTPException(401, "The token is wrong.", {"WWW-Authenticate": "Bearer"})

    return check


def _problem(status: int, detail: str) -> Response:
    return Response(json.dumps({"detail": detail[:1000]}), status, media_type="application/json")


async def _refused(_: Any, error: InputError) -> Response:
    return _problem(400, str(error))


async def _invalid(_: Any, error: RequestValidationError) -> Response:
    """One sentence, and none of the input. Of a union's complaints, the one that got furthest is the useful one."""
    first = max(error.errors(), key=lambda each: (each["type"].startswith("too_"), len(each["loc"])))
    field = next((part for part in first["loc"][1:2] if isinstance(part, str)), "body")
    return _problem(422, f"{field}: {first['msg'].removeprefix('Value error, ')}.")
