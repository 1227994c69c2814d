/** A Service's name is one DNS label that starts with a letter. */
const SERVICE_MAPPING_SIDE = /^[^*/]+\/(?:\*|[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)$/;
const API_SERVICE = 'default/kubernetes';

/** Says why the mappings of `fromHost.services` cannot work, if they cannot. */
export function serviceMappingProblem(mappings: Readonly<Record<string, string>>): string | undefined {
  const targets = Object.values(mappings);
  const everywhere = targets.find((target) => target.startsWith('*/'));
  if (everywhere !== undefined)
    return `cannot map to ${everywhere}; import the Service into one namespace, where Pods of every namespace reach it as NAME.NAMESPACE`;
  const invalid = targets.find((target) => !SERVICE_MAPPING_SIDE.test(target));
  if (invalid !== undefined)
    return `cannot map to ${invalid}; a Service's name starts with a letter, has no dot, and has at most 63 characters`;
  if (targets.includes(API_SERVICE))
    return `cannot map to ${API_SERVICE}, which is the Service of the tenant's API server; choose another name`;
  const repeated = targets.find((target, index) => !target.endsWith('*') && targets.indexOf(target) !== index);
  return repeated === undefined ? undefined : `maps two Services to ${repeated}; give each its own name`;
}
