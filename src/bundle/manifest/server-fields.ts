import { at, textAt, withValueAt, type JsonObject } from '../../json/value.js';
import { LAST_APPLIED_ANNOTATION } from '../../kinds/installers.js';
import { OWN_METADATA_PATHS } from '../ownership-marks.js';

/** The fields that `kubectl get -o yaml` shows although no author wrote them. */
const SERVER_SET_PATHS: readonly (readonly string[])[] = [
  ...['uid', 'resourceVersion', 'generation', 'managedFields', 'selfLink', 'generateName'].map((key) => [key]),
  ...['creationTimestamp', 'deletionTimestamp', 'deletionGracePeriodSeconds'].map((key) => [key]),
  ['annotations', LAST_APPLIED_ANNOTATION],
  ['annotations', 'deployment.kubernetes.io/revision'],
  ['annotations', 'deprecated.daemonset.template.generation'],
  ...OWN_METADATA_PATHS,
].map((path) => ['metadata', ...path]);

/** The API server generates these fields of a Job from its UID, and rejects them in a new Job. */
const GENERATED_FOR_JOB = [
  ['spec', 'selector'],
  ...['controller-uid', 'job-name'].flatMap((name) =>
    [name, `batch.kubernetes.io/${name}`].flatMap((label) => [
      ['metadata', 'labels', label],
      ['spec', 'template', 'metadata', 'labels', label],
    ]),
  ),
];

/**
 * The fields of an exported object that are valid only in its original cluster. In another cluster, an owner reference
 * would make the garbage collector delete the object.
 */
function clusterSpecificPaths(value: JsonObject): (readonly string[])[] {
  if (textAt(value, 'metadata', 'uid') === undefined) return [];
  const isJob = value.apiVersion === 'batch/v1' && value.kind === 'Job';
  return [
    ['metadata', 'ownerReferences'],
    ...(isJob && at(value, 'spec', 'manualSelector') !== true ? GENERATED_FOR_JOB : []),
  ];
}

/** Returns the manifest without the fields that a server or an earlier apply added. */
export function withoutServerFields(value: JsonObject): JsonObject {
  const paths = [...SERVER_SET_PATHS, ...clusterSpecificPaths(value)];
  return paths.reduce((rest, path) => withValueAt(rest, path, undefined), value);
}
