// Works out what each file with generated parts should contain.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { tenantClassCrd, tenantCrd, tenantObjectsPage } from '../operator-crds.js';
import { chartPage } from './chart-page.js';
import { commandsPage } from './commands-page.js';
import { configPage } from './config-page.js';
import { commentedValues } from './values-comments.js';

const VALUES = 'config/chart/values.yaml';

/** By the path from the project's root. Each function takes the file's present text. */
const GENERATORS = {
  'docs/reference/config.md': configPage,
  'docs/reference/chart-values.md': (page: string) => chartPage(page, readFileSync(absolutePath(VALUES), 'utf8')),
  'docs/reference/commands.md': commandsPage,
  'docs/reference/tenant-objects.md': tenantObjectsPage,
  [VALUES]: commentedValues,
  'config/operator/crds/tenants.yaml': tenantCrd,
  'config/operator/crds/tenantclasses.yaml': tenantClassCrd,
};

export type GeneratedFile = keyof typeof GENERATORS;
export const GENERATED_FILES = Object.keys(GENERATORS) as GeneratedFile[];

export function absolutePath(file: GeneratedFile): string {
  return fileURLToPath(new URL(`../../${file}`, import.meta.url));
}

export async function generate(file: GeneratedFile): Promise<string> {
  const filepath = absolutePath(file);
  return format(GENERATORS[file](readFileSync(filepath, 'utf8')), { ...(await resolveConfig(filepath)), filepath });
}
