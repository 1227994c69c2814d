import { FieldOwnership } from '../../../compare/ownership.js';
import { at, entries, equal, listAt, own, textAt, withValueAt, type Json } from '../../../json/value.js';
import { CONTAINER_LISTS } from '../../../kinds/pod-references.js';
import type { KubeObject } from '../../../kube/object.js';
import { RUNTIME_CLASSES } from '../../resources.js';
import type { SyncContext } from '../../sync-context.js';
import { APP_ARMOR, DEFAULT_CAPABILITIES } from './security.js';

// Finds security settings of a Pod that the host has weakened. An older API server drops fields that it does not know,
// and a webhook can change any field, both without an error. A default or a stricter value is not reported.

/** Whether the value on the host confines a Pod less than the wanted one. An equal value never does. */
type IsWeaker = (wanted: Json | undefined, onHost: Json | undefined) => boolean;

interface WeakeningRule {
  readonly field: string;
  readonly keys: readonly string[];
  readonly isWeaker: IsWeaker;
}

/** Takes the check for each field. A key with dots is the path to a nested field. */
function rulesFor(checks: Readonly<Record<string, IsWeaker>>): WeakeningRule[] {
  return Object.entries(checks).map(([field, isWeaker]) => ({ field, keys: field.split('.'), isWeaker }));
}

function mustStay(value: Json): IsWeaker {
  return (wanted, onHost) => wanted === value && onHost !== value;
}

function mustNotBecome(value: Json): IsWeaker {
  return (wanted, onHost) => wanted !== value && onHost === value;
}

const isDropped: IsWeaker = (wanted, onHost) => wanted !== undefined && onHost === undefined;
const isChanged: IsWeaker = (wanted, onHost) => wanted !== undefined && !equal(wanted, onHost);
const lacksKey: IsWeaker = (wanted, onHost) => entries(wanted).some(([key]) => own(onHost, key) === undefined);
/** Without its limit, a container gets none of an extended resource, so that is no weakening. */
const lacksLimit: IsWeaker = (wanted, onHost) =>
  entries(wanted).some(([name]) => !name.includes('/') && own(onHost, name) === undefined);
const lacksItem: IsWeaker = (wanted, onHost) =>
  listAt(wanted).some((item) => !listAt(onHost).some((other) => equal(item, other)));

/** A host may assign another ID, as OpenShift does. With no ID, the image decides, and it may choose root. */
const mayBecomeRoot: IsWeaker = (wanted, onHost) => wanted !== 0 && (onHost === 0 || isDropped(wanted, onHost));

/** A host's own profile in place of the runtime's default counts as stricter. */
const losesProfile: IsWeaker = (wanted, onHost) => {
  const type = textAt(wanted, 'type');
  if (type === 'Localhost') return isChanged(wanted, onHost);
  return type === 'RuntimeDefault' && (textAt(onHost, 'type') ?? 'Unconfined') === 'Unconfined';
};

const gainsCapability: IsWeaker = (wanted, onHost) => {
  const names = (capabilities: Json | undefined, list: 'add' | 'drop'): string[] =>
    listAt(capabilities, list).flatMap((name) => (typeof name === 'string' ? [name.toUpperCase()] : []));
  const holds = (capabilities: Json | undefined, name: string): boolean => {
    const [added, dropped] = [names(capabilities, 'add'), names(capabilities, 'drop')];
    if (dropped.includes(name)) return false;
    return (
      added.includes(name) ||
      (!dropped.includes('ALL') && (added.includes('ALL') || DEFAULT_CAPABILITIES.includes(name)))
    );
  };
  return [...DEFAULT_CAPABILITIES, ...names(onHost, 'add')].some((name) => holds(onHost, name) && !holds(wanted, name));
};

const POD = rulesFor({
  hostUsers: mustStay(false),
  hostNetwork: mustNotBecome(true),
  hostPID: mustNotBecome(true),
  hostIPC: mustNotBecome(true),
  shareProcessNamespace: mustNotBecome(true),
  runtimeClassName: isChanged,
  'resources.limits': lacksLimit,
  'securityContext.fsGroup': isDropped,
  'securityContext.supplementalGroupsPolicy': mustStay('Strict'),
  'securityContext.sysctls': lacksItem,
});

/** A container inherits these fields from its Pod, unless it sets them itself. */
const INHERITED = rulesFor({
  'securityContext.runAsNonRoot': mustStay(true),
  'securityContext.runAsUser': mayBecomeRoot,
  'securityContext.runAsGroup': mayBecomeRoot,
  'securityContext.seccompProfile': losesProfile,
  // Unlike seccomp, AppArmor confines a container that names no profile.
  'securityContext.appArmorProfile': (wanted, onHost) =>
    losesProfile(wanted, onHost) || mustNotBecome('Unconfined')(at(wanted, 'type'), at(onHost, 'type')),
  'securityContext.seLinuxOptions': (wanted, onHost) =>
    lacksKey(wanted, onHost) || isChanged(at(wanted, 'type'), at(onHost, 'type')),
  'securityContext.windowsOptions.runAsUserName': isChanged,
  'securityContext.windowsOptions.hostProcess': mustNotBecome(true),
});

const CONTAINER = rulesFor({
  'securityContext.allowPrivilegeEscalation': mustStay(false),
  'securityContext.readOnlyRootFilesystem': mustStay(true),
  'securityContext.privileged': mustNotBecome(true),
  'securityContext.procMount': mustNotBecome('Unmasked'),
  'securityContext.capabilities': gainsCapability,
  'resources.limits': lacksLimit,
});

const RECURSIVE_READ_ONLY: readonly (Json | undefined)[] = ['IfPossible', 'Enabled'];

const VOLUME_MOUNT = rulesFor({
  readOnly: mustStay(true),
  recursiveReadOnly: (wanted, onHost) => RECURSIVE_READ_ONLY.indexOf(onHost) < RECURSIVE_READ_ONLY.indexOf(wanted),
  bindMountOptions: lacksItem,
  subPath: isDropped,
  subPathExpr: isDropped,
});

/** These rules apply to every type of volume source, such as `persistentVolumeClaim` or `emptyDir`. */
const VOLUME_SOURCE = rulesFor({ readOnly: mustStay(true), sizeLimit: isDropped, mode: isDropped });

function brokenRules(
  rules: readonly WeakeningRule[],
  prefix: string,
  wanted: Json | undefined,
  onHost: Json | undefined,
): string[] {
  return rules
    .filter(({ keys, isWeaker }) => {
      const [value, hostValue] = [at(wanted, ...keys), at(onHost, ...keys)];
      return !equal(value, hostValue) && isWeaker(value, hostValue);
    })
    .map(({ field }) => `${prefix}.${field}`);
}

/** Pairs the items of a list that are on both sides. Items are matched by `key`. */
function matchItems(wanted: Json | undefined, onHost: Json | undefined, list: string, key: string): [Json, Json][] {
  const hostItems = new Map(listAt(onHost, list).map((item) => [at(item, key), item]));
  return listAt(wanted, list).flatMap((item) => {
    const hostItem = hostItems.get(at(item, key));
    return hostItem === undefined ? [] : [[item, hostItem]];
  });
}

/** Converts a container's deprecated AppArmor annotation to the form of the `appArmorProfile` field. */
function annotatedProfile(pod: KubeObject, container: Json): Json | undefined {
  const profile = textAt(pod.metadata.annotations, APP_ARMOR + (textAt(container, 'name') ?? ''));
  if (!profile) return undefined;
  if (profile.startsWith('localhost/'))
    return { type: 'Localhost', localhostProfile: profile.slice('localhost/'.length) };
  return { type: profile === 'runtime/default' ? 'RuntimeDefault' : 'Unconfined' };
}

function containerValue(pod: KubeObject, container: Json, { field, keys }: WeakeningRule): Json | undefined {
  const annotated = field === 'securityContext.appArmorProfile' ? annotatedProfile(pod, container) : undefined;
  return at(container, ...keys) ?? annotated;
}

function weakenedInContainers(wanted: KubeObject, copy: KubeObject, list: string): string[] {
  const prefix = `spec.${list}[*]`;
  return matchItems(wanted.spec, copy.spec, list, 'name').flatMap(([container, onHost]) => [
    ...INHERITED.flatMap((rule) => {
      const { field, keys, isWeaker } = rule;
      const [ownValue, podValue] = [containerValue(wanted, container, rule), at(wanted.spec, ...keys)];
      if (!isWeaker(ownValue ?? podValue, containerValue(copy, onHost, rule) ?? at(copy.spec, ...keys))) return [];
      return [ownValue === undefined && podValue !== undefined ? `spec.${field}` : `${prefix}.${field}`];
    }),
    ...brokenRules(CONTAINER, prefix, container, onHost),
    ...matchItems(container, onHost, 'volumeMounts', 'mountPath').flatMap(([mount, hostMount]) =>
      brokenRules(VOLUME_MOUNT, `${prefix}.volumeMounts[*]`, mount, hostMount),
    ),
  ]);
}

/** Returns the paths of the fields in which `copy` is less confined than `wanted`. */
function weakenedFields(wanted: KubeObject, copy: KubeObject): string[] {
  const inVolumes = matchItems(wanted.spec, copy.spec, 'volumes', 'name').flatMap(([volume, onHost]) =>
    entries(volume).flatMap(([type, source]) =>
      brokenRules(VOLUME_SOURCE, `spec.volumes[*].${type}`, source, own(onHost, type)),
    ),
  );
  const inContainers = CONTAINER_LISTS.flatMap((list) => weakenedInContainers(wanted, copy, list));
  return [...new Set([...brokenRules(POD, 'spec', wanted.spec, copy.spec), ...inContainers, ...inVolumes])];
}

/** Returns the host's name for the Pod's RuntimeClass, if the copy was created with a mirrored class. */
function mirroredRuntimeClass({ source, refer }: SyncContext, copy: KubeObject): string | undefined {
  const name = textAt(source, 'spec', 'runtimeClassName');
  const onHost = name && refer(RUNTIME_CLASSES, { name }).name;
  return onHost === at(copy, 'spec', 'runtimeClassName') ? onHost : undefined;
}

/** Warns of each field in which the host has made a Pod less confined than it was sent. */
export function warnOfWeakenedFields(context: SyncContext, copy: KubeObject): void {
  const { source, tenant } = context;
  const runtimeClass = tenant.isolation.force.runtimeClassName ?? mirroredRuntimeClass(context, copy);
  const configured = context.withPatches(
    runtimeClass ? withValueAt(source, ['spec', 'runtimeClassName'], runtimeClass) : source,
  );
  const weakened = weakenedFields(configured, copy);
  // Warn only of a field that was sent. A forced or patched value was not sent if the config got it after the copy was
  // created. If admission removed it from our write, managedFields still lists it as ours.
  const wasSent = (field: string): boolean =>
    weakenedFields(source, copy).includes(field) ||
    (at(copy, ...field.split('.')) === undefined &&
      new FieldOwnership(copy.metadata.managedFields).isOurs(field.split('.')));
  for (const field of weakened.filter(wasSent)) {
    context.problems.warn(
      field,
      'the host dropped or weakened this field, so the Pod is less confined than it should be; ' +
        "ask the operator to check the host's Kubernetes version and admission webhooks",
    );
  }
  if (at(copy, 'spec', 'automountServiceAccountToken') !== false && !patchesMountToken(context)) {
    context.problems.warn(
      'spec.automountServiceAccountToken',
      "the host dropped or changed this field, so the Pod may hold a token of the host's ServiceAccount; " +
        "ask the operator to check the host's admission webhooks",
    );
  }
}

/** Every copy is sent with `automountServiceAccountToken: false`, unless the config's `patches` change that. */
function patchesMountToken(context: SyncContext): boolean {
  const path = ['spec', 'automountServiceAccountToken'];
  return at(context.withPatches(withValueAt(context.source, path, false)), ...path) !== false;
}
