// Builds the sync specs that import what an operator on the host creates.
import { toHostOptionsSchema, type ToHostConfig } from '../../config/mirror-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import type { KubeObject, ObjectName, Resource, StringMap } from '../../kube/object.js';
import type { KindImport, Translate } from '../kind.js';
import { importedConfigMaps, importedSecrets, TOKEN_TYPES } from '../kinds/config-data.js';
import { findKindBySpelling } from '../kinds/resource-spellings.js';
import { escapedKey } from '../mapping/escaped-keys.js';
import { toHostMapper } from '../mapping/mappers.js';
import { translatedName } from '../mapping/names.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import { Untranslatable } from '../untranslatable.js';
import { OperatorImportMapper } from './mapper.js';
import { ownershipOnly } from './originals.js';
import { operatorImportId } from './references.js';

const IMPORTABLE = [importedSecrets, importedConfigMaps];

/** Finds a `fromHost` reference to a resource that cannot be imported. `path` leads from the options to that key. */
export function operatorImportProblem({
  references,
}: ToHostConfig): { path: (string | number)[]; message: string } | undefined {
  const index = references.findIndex(
    ({ direction, resource }) => direction === 'fromHost' && !findKindBySpelling(IMPORTABLE, resource),
  );
  if (index < 0) return undefined;
  const message = `has a reference to ${references[index]?.resource} with direction: fromHost, which only secrets and configmaps can have; change the resource, or remove direction`;
  return { path: ['references', index, 'resource'], message };
}

/** Removes the marks that the original has inherited from the referrer's copy. */
function withoutMarks(map: StringMap = {}): StringMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => escapedKey(key) === key));
}

/** The import is never immutable, so that it can follow an original that its operator re-creates. */
function importOf({ toVirtual }: KindImport): Translate {
  return ({ immutable, metadata, ...content }: KubeObject, context) => {
    const { type } = content;
    if (typeof type === 'string' && (TOKEN_TYPES.includes(type) || type.startsWith('vcsync.io/')))
      throw new Untranslatable('type', `a Secret of the type ${type} is never imported; ask for another type`);
    const [labels, annotations] = [withoutMarks(metadata.labels), withoutMarks(metadata.annotations)];
    return toVirtual?.({ ...content, metadata: { ...metadata, labels, annotations } }, context);
  };
}

/** Returns the name that a reference is translated to. See `CacheReader.refer`. */
function originalNamer(
  tenant: TenantConfig,
  resource: Resource,
  toHost: readonly SyncSpec[],
): (name: ObjectName) => ObjectName {
  const mirrored = toHost.find(({ kind, parent }) => !parent && kind.resource === resource);
  if (mirrored) return (name) => mirrored.mapper.copyOf(name);
  const mapper = toHostMapper(tenant, resource, 'translate');
  return (name) => ({ namespace: mapper.copyOf(name).namespace, name: translatedName(tenant.name, name) });
}

function importSyncSpecs(tenant: TenantConfig, imported: KindImport, toHost: readonly SyncSpec[]): SyncSpec[] {
  const { resource, fields } = imported;
  const references = new Map(
    toHost.flatMap(({ id, kind }) => {
      const own = kind.fromHostReferences?.filter((one) => one.resource === resource) ?? [];
      return own.length > 0 ? [[id, own] as const] : [];
    }),
  );
  if (references.size === 0) return [];
  const ownerAnnotations = [...references.values()].flat().flatMap(({ ownerAnnotation }) => ownerAnnotation ?? []);
  return [
    {
      id: operatorImportId(resource),
      kind: { resource, lifecycle: 'plain', fields: { ...fields, identity: ['type'] } },
      translate: importOf(imported),
      config: toHostOptionsSchema.parse({}),
      mapper: new OperatorImportMapper(tenant.name, resource, [...references.keys()]),
      from: { side: 'host', namespace: tenant.hostNamespaces ? undefined : tenant.hostNamespace },
      to: { side: 'virtual', resource },
      onlyReferenced: false,
      onlyPlaceholders: true,
      reduceSource: (object) => ownershipOnly(object, ownerAnnotations),
      isDerived: false,
      operatorImport: { references, originalOf: originalNamer(tenant, resource, toHost) },
    },
  ];
}

/** Adds the imports to a tenant's `toHost` sync specs. An import gets no copy on the host, where Pods use the original. */
export function withOperatorImports(tenant: TenantConfig, toHost: readonly SyncSpec[]): SyncSpec[] {
  const imports = IMPORTABLE.flatMap((kind) => importSyncSpecs(tenant, kind, toHost));
  const skippingImports = toHost.map((syncSpec): SyncSpec => {
    const imported = imports.find(({ kind }) => kind.resource === syncSpec.kind.resource);
    if (!imported) return syncSpec;
    const translate: Translate = (copy, context) =>
      imported.mapper.sourceOf(context.source) ? undefined : syncSpec.translate?.(copy, context);
    return { ...syncSpec, translate };
  });
  return [...skippingImports, ...imports];
}
