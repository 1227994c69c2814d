/**
 * The schema does not say whether a built-in field stores its zero value. In Go terms: a pointer field does, and a
 * plain one omits it. Most optional booleans and integers are pointers and most strings are plain, so these lists hold
 * the exceptions, by field name.
 */
const ZERO_IS_OMITTED = new Set([
  'chapAuthDiscovery',
  'chapAuthSession',
  'deprecated',
  'exclusiveMaximum',
  'exclusiveMinimum',
  'failureThreshold',
  'globalDefault',
  'healthCheckNodePort',
  'hostIPC',
  'hostNetwork',
  'hostPID',
  'hostPort',
  'initialDelaySeconds',
  'insecureSkipTLSVerify',
  'minReadySeconds',
  'nodePort',
  'nullable',
  'partition',
  'paused',
  'periodSeconds',
  'preserveUnknownFields',
  'publishNotReadyAddresses',
  'readOnly',
  'sslEnabled',
  'stdin',
  'stdinOnce',
  'successThreshold',
  'targetPort',
  'timeoutSeconds',
  'tty',
  'uniqueItems',
  'unschedulable',
  'x-kubernetes-embedded-resource',
  'x-kubernetes-int-or-string',
]);

/** By the Go type that holds the field. */
const EMPTY_STRING_IS_STORED = new Set([
  'PersistentVolumeClaimSpec.storageClassName',
  'PersistentVolumeClaimSpec.volumeAttributesClassName',
]);

/** Whether a built-in field that holds `''`, `0` or `false` means the same as an absent one. */
export function zeroMeansAbsent(goType: string, field: string, type: string | undefined): boolean {
  if (field === 'priority') return goType === 'CustomResourceColumnDefinition';
  return type === 'string' ? !EMPTY_STRING_IS_STORED.has(`${goType}.${field}`) : ZERO_IS_OMITTED.has(field);
}
