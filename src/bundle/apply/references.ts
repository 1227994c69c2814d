import { mapValuesAt, parsePath, type FieldPath } from '../../json/path.js';
import { isObject, textAt, withKey, type JsonObject } from '../../json/value.js';
import { POD_REFERENCES } from '../../kinds/pod-references.js';
import { groupOf, type KubeObject } from '../../kube/object.js';

/** The object that a reference points to. `namespace` is ignored for a cluster-scoped kind. */
export interface ReferencedObject {
  readonly group: string;
  readonly kind: string;
  readonly namespace: string | undefined;
  readonly name: string;
}

interface ReferenceField {
  /** The path of the map that holds the name. A `kind`, group or `namespace` in that map overrides the default. */
  readonly holder: FieldPath;
  readonly field: string;
  readonly to: Pick<ReferencedObject, 'group' | 'kind'>;
}

const SERVICE = 'Service';
const STORAGE_CLASS = 'StorageClass.storage.k8s.io';

/** `to` is `Kind` or `Kind.group`. */
function reference(path: string, to: string): ReferenceField {
  const steps = parsePath(path);
  const [kind = '', ...group] = to.split('.');
  return { holder: steps.slice(0, -1), field: String(steps.at(-1)), to: { kind, group: group.join('.') } };
}

/** Secrets are left out, because `create-first` never renames one. */
function inPodSpec(spec: string): ReferenceField[] {
  return [
    ...POD_REFERENCES.filter(({ to }) => to !== 'Secret').map(({ path, to }) => reference(`${spec}.${path}`, to)),
    ...inClaimSpec(`${spec}.volumes[*].ephemeral.volumeClaimTemplate.spec`),
  ];
}

function inClaimSpec(spec: string): ReferenceField[] {
  return [
    reference(`${spec}.storageClassName`, STORAGE_CLASS),
    reference(`${spec}.volumeAttributesClassName`, 'VolumeAttributesClass.storage.k8s.io'),
    reference(`${spec}.volumeName`, 'PersistentVolume'),
  ];
}

const IN_TEMPLATE = inPodSpec('spec.template.spec');
const IN_BINDING = [reference('roleRef.name', 'Role.rbac.authorization.k8s.io')];
const IN_WEBHOOKS = [reference('webhooks[*].clientConfig.service.name', SERVICE)];
const IN_ROUTE = [reference('spec.rules[*].backendRefs[*].name', SERVICE)];
const IN_SCALER = [reference('spec.scaleTargetRef.name', 'Deployment.apps')];

/** The references of each kind, by `Kind.group`. Each referenced kind is applied in an earlier stage. */
const REFERENCES = new Map<string, readonly ReferenceField[]>(
  Object.entries({
    Pod: inPodSpec('spec'),
    ReplicationController: IN_TEMPLATE,
    'Deployment.apps': IN_TEMPLATE,
    'DaemonSet.apps': IN_TEMPLATE,
    'ReplicaSet.apps': IN_TEMPLATE,
    'StatefulSet.apps': [
      ...IN_TEMPLATE,
      ...inClaimSpec('spec.volumeClaimTemplates[*].spec'),
      reference('spec.serviceName', SERVICE),
    ],
    'Job.batch': IN_TEMPLATE,
    'CronJob.batch': inPodSpec('spec.jobTemplate.spec.template.spec'),
    PersistentVolumeClaim: inClaimSpec('spec'),
    PersistentVolume: [reference('spec.storageClassName', STORAGE_CLASS)],
    'RoleBinding.rbac.authorization.k8s.io': IN_BINDING,
    'ClusterRoleBinding.rbac.authorization.k8s.io': IN_BINDING,
    'Ingress.networking.k8s.io': [
      reference('spec.ingressClassName', 'IngressClass.networking.k8s.io'),
      reference('spec.defaultBackend.service.name', SERVICE),
      reference('spec.rules[*].http.paths[*].backend.service.name', SERVICE),
    ],
    'HTTPRoute.gateway.networking.k8s.io': IN_ROUTE,
    'GRPCRoute.gateway.networking.k8s.io': IN_ROUTE,
    'HorizontalPodAutoscaler.autoscaling': IN_SCALER,
    'ScaledObject.keda.sh': IN_SCALER,
    'VerticalPodAutoscaler.autoscaling.k8s.io': [reference('spec.targetRef.name', 'Deployment.apps')],
    'APIService.apiregistration.k8s.io': [reference('spec.service.name', SERVICE)],
    'MutatingWebhookConfiguration.admissionregistration.k8s.io': IN_WEBHOOKS,
    'ValidatingWebhookConfiguration.admissionregistration.k8s.io': IN_WEBHOOKS,
  }),
);

function referentIn(
  holder: JsonObject,
  { to }: ReferenceField,
  name: string,
  namespace: string | undefined,
): ReferencedObject {
  const apiVersion = textAt(holder, 'apiVersion');
  const group = apiVersion ? groupOf(apiVersion) : textAt(holder, 'apiGroup') || textAt(holder, 'group');
  return {
    group: group ?? to.group,
    kind: textAt(holder, 'kind') || to.kind,
    namespace: textAt(holder, 'namespace') || namespace,
    name,
  };
}

/** Returns a copy of the object in which each reference has the name that `rename` gives. */
export function mapReferences(object: KubeObject, rename: (referent: ReferencedObject) => string): KubeObject {
  const group = groupOf(object.apiVersion);
  return (REFERENCES.get(`${object.kind}${group && `.${group}`}`) ?? []).reduce(
    (current, one) =>
      mapValuesAt(current, one.holder, (holder) => {
        const name = textAt(holder, one.field);
        if (!name || !isObject(holder)) return holder;
        return withKey(holder, one.field, rename(referentIn(holder, one, name, object.metadata.namespace)));
      }),
    object,
  );
}

/** Whether the object refers to an object of that kind with one of these names. */
export function refersTo(object: KubeObject, to: ReferenceField['to'], names: readonly string[]): boolean {
  const found: ReferencedObject[] = [];
  mapReferences(object, (referent) => {
    found.push(referent);
    return referent.name;
  });
  return found.some(({ group, kind, name }) => group === to.group && kind === to.kind && names.includes(name));
}
