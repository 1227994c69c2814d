import { parsePath, parsePaths } from '../../json/path.js';
import { textAt } from '../../json/value.js';
import { matchesLabels } from '../../kinds/label-selector.js';
import type { KubeObject } from '../../kube/object.js';
import type { KindSync } from '../kind.js';
import { IMPORTED_LABEL, UID_MARK } from '../mapping/names.js';
import { RUNTIME_CLASSES } from '../resources.js';
import type { SyncContext } from '../sync-context.js';
import { Untranslatable } from '../untranslatable.js';
import { isListed, requireClass } from './allow-lists.js';
import { findKindBySpelling } from './resource-spellings.js';

const POD_FIELD = 'spec.runtimeClassName';

function whyHandlerIsRefused(runtimeClass: KubeObject, { tenant }: SyncContext): string | undefined {
  const handler = textAt(runtimeClass, 'handler') ?? '';
  return isListed(tenant.isolation.allow.runtimeHandlers, handler)
    ? undefined
    : `the handler "${handler}" is not allowed; use another, or ask the platform team to add it to isolation.allow.runtimeHandlers`;
}

function translateClass(copy: KubeObject, context: SyncContext): KubeObject {
  const refusal = whyHandlerIsRefused(copy, context);
  if (refusal !== undefined) throw new Untranslatable('handler', refusal);
  if (context.tenant.isolation.force.runtimeClassName !== undefined) {
    context.problems.warn(
      'handler',
      'no Pod runs with this handler, because the platform team has set isolation.force.runtimeClassName for every Pod',
    );
  }
  return copy;
}

export const runtimeClasses: KindSync = {
  resource: RUNTIME_CLASSES,
  lifecycle: 'plain',
  fields: {
    // The tenant's API server merges this into each Pod, where `isolation` applies to it. The host's API server would
    // merge it into the Pod's copy after those checks.
    withheld: parsePaths('scheduling'),
    fullyOwned: parsePaths('overhead'),
    identity: parsePath('handler'),
  },
  toHost: translateClass,
};

/** The watch of Pods can be ahead of the watch of classes, so a class that is not in the cache is read live. */
function readUncachedClass(name: string, { tenant, cache, needs }: SyncContext): KubeObject | undefined {
  if (cache.isImported(RUNTIME_CLASSES, name)) return undefined;
  const live = needs.readLive(RUNTIME_CLASSES, { name });
  if (!live || live.metadata.labels?.[IMPORTED_LABEL] === tenant.name) return undefined;
  const isSelected = Object.entries(tenant.toHost).some(
    ([spelling, options]) =>
      options &&
      findKindBySpelling([runtimeClasses], spelling) &&
      matchesLabels(options.selector, live.metadata.labels),
  );
  return isSelected ? live : undefined;
}

/** Returns the host's name for the class of a Pod that is being created. The Pod waits for the copy of a mirrored class. */
export function requireRuntimeClass(name: string, context: SyncContext): string {
  const { cache, needs, isDryRun } = context;
  const mirrored = cache.counterpart(RUNTIME_CLASSES, { name });
  const source = mirrored && (mirrored.source ?? readUncachedClass(name, context));
  if (!source) return requireClass(context, RUNTIME_CLASSES, 'runtimeClasses', POD_FIELD, name);
  const refusal = whyHandlerIsRefused(source, context);
  if (refusal !== undefined) throw new Untranslatable(POD_FIELD, `the RuntimeClass "${name}" is refused: ${refusal}`);
  // The copy of an earlier class of this name may have another handler.
  const hasCopy = mirrored.copy?.metadata.annotations?.[UID_MARK] === source.metadata.uid;
  if (!hasCopy && mirrored.isBlocked) {
    throw new Untranslatable(
      POD_FIELD,
      `the RuntimeClass "${name}" has no copy on the host; for the reason, run: kubectl describe runtimeclass ${name}`,
    );
  }
  if (!hasCopy && !isDryRun) {
    cache.counterpart(RUNTIME_CLASSES, { name });
    needs.waitFor(`the RuntimeClass ${name} is on its way to the host`);
  }
  return context.refer(RUNTIME_CLASSES, { name }).name;
}
