# From the repository's root: docker build -f examples/deploy/Dockerfile -t fenceline .
# No test builds this image. The tarball that it installs is tested.
FROM node:26-slim AS build
WORKDIR /source
COPY . .
RUN npm ci --ignore-scripts && npm pack --pack-destination /tmp

FROM node:26-slim
COPY --from=build /tmp/fenceline-*.tgz /tmp/
RUN npm install --global /tmp/fenceline-*.tgz && rm /tmp/fenceline-*.tgz && npm cache clean --force
USER node
EXPOSE 7411
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:7411/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["fenceline"]
CMD ["serve", "--host", "0.0.0.0"]
