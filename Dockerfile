FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY migrations migrations
COPY skills skills
RUN python -m venv /opt/quoth && /opt/quoth/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home quoth && install -d -o quoth -g quoth /data
COPY --from=build /opt/quoth /opt/quoth
COPY scripts/container-entry.sh /opt/quoth/bin/
# /data holds the embedding model, and without DATABASE_URL the embedded database too.
ENV PATH=/opt/quoth/bin:$PATH QUOTH_HOST=0.0.0.0 QUOTH_DATA_DIR=/data/db QUOTH_CACHE_DIR=/data/cache
# A number, so that an orchestrator can see that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8001
# A first start downloads the model.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(f\"http://127.0.0.1:{os.environ.get('PORT', 8001)}/readyz\")"]
ENTRYPOINT ["container-entry.sh"]
CMD ["serve"]
