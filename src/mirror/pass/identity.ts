import type { ObjectOutcome } from '../../converge/observer.js';
import type { ObjectChange } from '../../converge/outcome.js';
import type { PassResult } from '../../converge/report/pass-result.js';
import { apiVersionOf, type Resource } from '../../kube/object.js';
import type { Side } from '../mapping/name-mapper.js';
import type { SourceAndCopy } from './source-and-copy.js';

/** How the reporter names a source and its copy, and which of the two gets the Events. */
export function describePass(
  tenant: string,
  { syncer, name, source, copy, copyWriter }: SourceAndCopy,
  sourceChange: ObjectChange | undefined,
): Pick<PassResult, 'identity' | 'isListedWhenUnchanged' | 'sourceChange' | 'eventSubject'> {
  const { from, to, kind, isDerived, operatorImport } = syncer.syncSpec;
  const writtenTo = (side: Side, resource: Resource): Omit<ObjectOutcome, 'source' | 'target' | 'outcome'> => ({
    tenant,
    direction: side === 'host' ? 'toHost' : 'fromHost',
    apiVersion: apiVersionOf(resource),
    kind: resource.kind,
  });
  const copyName = { namespace: copyWriter.namespace, name: copyWriter.name };
  // If the tenant's own object has the name of an import into every namespace, that object gets the Event.
  const inTenant = syncer.everyNamespace ? copyWriter.live : copy;
  return {
    identity: {
      ...writtenTo(to.side, to.resource),
      source: operatorImport?.originalOf(name) ?? name,
      target: copyName,
    },
    isListedWhenUnchanged: copy !== undefined && !isDerived,
    sourceChange: sourceChange && {
      ...writtenTo(from.side, kind.resource),
      source: copyName,
      target: name,
      change: sourceChange,
    },
    // An imported Event gets no Event of its own, and a placeholder is no object that could have one.
    eventSubject:
      from.side === 'virtual' ? syncer.sources && source : kind.lifecycle === 'appendOnly' ? undefined : inTenant,
  };
}
