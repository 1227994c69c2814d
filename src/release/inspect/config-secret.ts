import * as z from 'zod';
import { dnsLabelSchema } from '../../config/schema-parts.js';
import { SECRETS } from '../../converge/record/store.js';
import { parseYaml, type YamlDocument } from '../../yaml/documents.js';
import { InputError } from '../../yaml/input-error.js';
import { filesOf, type Release } from '../release.js';

/** The part of the config that every version of the chart writes in the same way. */
const outlineSchema = z.object({
  tenants: z.tuple([
    z.object({
      name: dnsLabelSchema,
      context: z.string().optional(),
      apiService: z.string().optional(),
      bundles: z.array(z.object({ name: dnsLabelSchema, suspend: z.boolean().optional() })).nullish(),
    }),
  ]),
});

export type TenantOutline = z.output<typeof outlineSchema>['tenants'][0];

/** The syncer's config file, parsed but not validated. */
export interface ConfigSecret {
  /** Names the Secret in messages. */
  readonly origin: string;
  readonly document: YamlDocument;
  readonly tenant: TenantOutline;
}

/** Returns undefined if the release has no config Secret. Throws an `InputError` if the Secret is damaged. */
export async function readConfigSecret(release: Release): Promise<ConfigSecret | undefined> {
  const name = release.nameOf('config');
  const secret = await release.host.get(SECRETS, name);
  if (!secret || !release.owns(secret)) return undefined;
  const origin = `Secret ${release.namespace}/${name.name}`;
  const [document] = parseYaml(filesOf(secret)['config.yaml'] ?? '', origin, { repeatedKeys: 'error' });
  const outline = outlineSchema.safeParse(document?.value).data;
  if (document && outline) return { origin, document, tenant: outline.tenants[0] };
  const message = 'config.yaml is not a config with one tenant; upgrade the release to write it again';
  throw new InputError([{ position: { file: origin }, message }]);
}
