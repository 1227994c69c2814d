import { SECRETS } from '../../../converge/record/store.js';
import { parsePath } from '../../../json/path.js';
import { at, entries, isObject, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import { keyOf, type KubeObject, type ObjectName } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import { annotation, type KindSync } from '../../kind.js';
import { Untranslatable } from '../../untranslatable.js';
import type { Refer, SyncContext } from '../../sync-context.js';
import type { Write, Writes } from '../../write.js';
import { PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES } from '../../resources.js';
import { BETA_CLASS, classOf, refuseAttributesClass, staticVolumeClass } from './claim-translation.js';
import { withDriverSecrets } from './driver-secrets.js';

/** These volume types use a node's own disk. */
const NODE_LOCAL_TYPES = ['hostPath', 'local', 'flexVolume'];
/** These volume types refer to host objects in ways that vcsync does not translate. */
const UNTRANSLATABLE_TYPES = ['azureFile', 'glusterfs'];

function references(volume: KubeObject, refer: Refer): KubeObject {
  const claimNamespace = textAt(volume, 'spec', 'claimRef', 'namespace') ?? 'default';
  const onHost = (resource: typeof SECRETS, reference: Json): JsonObject => ({
    ...refer(resource, {
      namespace: textAt(reference, 'namespace') ?? claimNamespace,
      name: textAt(reference, 'name') ?? '',
    }),
  });
  const withSecrets = (source: Json): Json =>
    isObject(source)
      ? Object.fromEntries(
          entries(source).map(([key, value]) => [key, /secretRef$/i.test(key) ? onHost(SECRETS, value) : value]),
        )
      : source;
  return editAt(withDriverSecrets(volume, 'spec.csi.volumeAttributes', refer), 'spec', (spec) =>
    Object.fromEntries(
      entries(spec).map(([key, value]) => [
        key,
        key === 'claimRef' ? onHost(PERSISTENT_VOLUME_CLAIMS, value) : withSecrets(value),
      ]),
    ),
  );
}

/** Returns the name of the PVC that a volume is reserved for or bound to. */
function claimNameOf(volume: KubeObject): ObjectName | undefined {
  const name = textAt(volume, 'spec', 'claimRef', 'name');
  return name ? { namespace: textAt(volume, 'spec', 'claimRef', 'namespace'), name } : undefined;
}

/**
 * Returns the claimRef for the copy. Under `naming: keep` it names the same PVC as the source's, but has no UID. The
 * host would find no PVC with the UID from the tenant's cluster, and would release the volume.
 */
function hostClaimRef(context: SyncContext): Json | undefined {
  const { source } = context;
  if (!context.keepsNames(PERSISTENT_VOLUMES)) return at(references(source, context.refer), 'spec', 'claimRef');
  const kept = editAt(source, 'spec.claimRef', ({ uid, resourceVersion, ...claimRef }) => claimRef);
  return at(kept, 'spec', 'claimRef');
}

function translate(copy: KubeObject, context: SyncContext): KubeObject {
  const refused = [...UNTRANSLATABLE_TYPES, ...(context.tenant.isolation.allow.privileged ? [] : NODE_LOCAL_TYPES)];
  const type = entries(copy.spec).find(([key]) => refused.includes(key))?.[0];
  if (type) throw new Untranslatable(`spec.${type}`, "it would reach a node's disk or the host's own objects");
  refuseAttributesClass(copy);
  const className = classOf(context.source);
  return editAt(copy, 'spec', (spec) => ({
    ...spec,
    claimRef: hostClaimRef(context),
    storageClassName: context.keepsNames(PERSISTENT_VOLUMES) ? className : staticVolumeClass(context, className),
  }));
}

/** Whether the source is bound to, or was released by, a PVC that is not one of the tenant's live, mirrored PVCs. */
function isHeldByUnknownClaim(context: SyncContext): boolean {
  const [name, uid] = [claimNameOf(context.source), textAt(context.source, 'spec', 'claimRef', 'uid')];
  if (!name || !uid) return false;
  const claim = context.cache.counterpart(PERSISTENT_VOLUME_CLAIMS, name)?.source?.metadata;
  return claim?.uid !== uid || claim.deletionTimestamp !== undefined;
}

/**
 * Returns the name of the PVC's copy if the volume's claimRef does not name that copy. That can happen only under
 * `naming: keep`, where the claimRef is not translated.
 */
function claimCopyMissedByRef(context: SyncContext): ObjectName | undefined {
  const name = claimNameOf(context.source);
  if (
    !name ||
    !context.keepsNames(PERSISTENT_VOLUMES) ||
    !context.cache.counterpart(PERSISTENT_VOLUME_CLAIMS, name)?.source
  )
    return undefined;
  const onHost = context.refer(PERSISTENT_VOLUME_CLAIMS, name);
  return keyOf(onHost) === keyOf(name) ? undefined : onHost;
}

/** Whether the copy of a retained volume needs a new `claimRef`. A copy that the host has bound is never changed. */
function needsClaimRef(context: SyncContext, copy: KubeObject, claimRef: Json | undefined): boolean {
  const current = at(copy, 'spec', 'claimRef');
  const [phase, uid] = [textAt(copy, 'status', 'phase'), textAt(current, 'uid')];
  if (phase === 'Bound') return false;
  // A claimRef with the UID of the tenant's PVC must be replaced, because no PVC on the host has that UID.
  if (uid)
    return (
      uid === at(context.source, 'spec', 'claimRef', 'uid') || (phase === 'Released' && !isHeldByUnknownClaim(context))
    );
  // The PVC's copy asks for this volume by name, and a claimRef would only keep it from binding.
  if (current === undefined && claimCopyMissedByRef(context)) return false;
  const isForAnother = ['namespace', 'name'].some((key) => at(current, key) !== at(claimRef, key));
  return (
    (isForAnother || phase === 'Released') && (context.keepsNames(PERSISTENT_VOLUMES) || !isHeldByUnknownClaim(context))
  );
}

/**
 * A retained volume stays released until its `claimRef` is cleared. The tenant clears its own, and this passes that on.
 */
function updateClaimRef(context: SyncContext, copy: KubeObject): Write | undefined {
  if (textAt(context.source, 'spec', 'persistentVolumeReclaimPolicy') !== 'Retain') return undefined;
  const claimRef = hostClaimRef(context);
  if (!needsClaimRef(context, copy, claimRef)) return undefined;
  const next = withValueAt(copy, ['spec', 'claimRef'], claimRef);
  return { on: 'copy', label: 'its claim', do: 'update', object: copy, next };
}

function updateCopy(_source: KubeObject, copy: KubeObject, context: SyncContext): Writes {
  const [missed, reserved] = [claimCopyMissedByRef(context), claimNameOf(copy)];
  if (missed && reserved && keyOf(reserved) !== keyOf(missed)) {
    context.problems.warn(
      'spec.claimRef',
      `under naming: keep the host's volume is reserved for ${keyOf(reserved)}, so the claim's copy ${keyOf(missed)} ` +
        'cannot bind to it; ask the operator to use naming: translate for PersistentVolumes',
    );
  }
  return [updateClaimRef(context, copy)];
}

/** Each cluster's own controller binds its PersistentVolume and writes the status, so nothing is copied back. */
export const persistentVolumes: KindSync = {
  resource: PERSISTENT_VOLUMES,
  lifecycle: 'holdsData',
  fields: {
    withheld: [
      'pv.kubernetes.io/bound-by-controller',
      'pv.kubernetes.io/provisioned-by',
      BETA_CLASS,
      'volume.kubernetes.io/provisioner-deletion-secret-name',
      'volume.kubernetes.io/provisioner-deletion-secret-namespace',
    ].map(annotation),
    hostOwned: [parsePath('spec.claimRef')],
  },
  references,
  toHost: translate,
  updateCopy,
};
