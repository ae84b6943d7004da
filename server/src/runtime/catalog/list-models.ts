import type { MessageInitShape } from '@bufbuild/protobuf';
import type { ListModelsRequest, ListModelsResponseSchema } from '#proto';
import { nameAfter, pageSizeOf, tokenAfter } from '../requests/paging.js';
import type { Catalog } from './catalog.js';

export async function listModels(
  catalog: Catalog,
  tenant: string,
  { pageSize, pageToken }: ListModelsRequest,
): Promise<MessageInitShape<typeof ListModelsResponseSchema>> {
  const after = nameAfter(pageToken);
  const rest = (await catalog.modelNames(tenant)).filter((name) => name > after);
  const names = rest.slice(0, pageSizeOf(pageSize));
  const describe = async (name: string) => ({
    name,
    info: (await catalog.model(tenant, name).catch(() => undefined))?.info,
  });
  return {
    models: await Promise.all(names.map(describe)),
    providers: catalog.providers,
    defaultModel: catalog.defaultModel,
    nextPageToken: rest.length > names.length ? tokenAfter(names.at(-1)) : '',
  };
}
