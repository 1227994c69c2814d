import type { TenantConfig } from '../../../config/schema.js';
import { readConfigSecret } from '../../inspect/config-secret.js';
import { syncerConfigOf } from '../../inspect/syncer-config.js';
import type { Release } from '../../release.js';

/** Reads the tenant's part of the syncer's config. */
export async function readTenantConfig(release: Release): Promise<TenantConfig> {
  const secret = await readConfigSecret(release);
  const tenant = secret && syncerConfigOf(release, secret).loaded.value.tenants[0];
  if (tenant) return tenant;
  throw new Error(`the Secret ${release.name}-config is missing; upgrade the release to write it again`);
}
