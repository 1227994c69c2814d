import { childOf, type Shape } from '../../src/compare/shape.js';

const ZERO: Record<string, unknown> = { string: '', integer: 0, number: 0, boolean: false };

/** The defaults of other fields depend on these, so both objects have them. */
const GIVEN: Record<string, unknown> = { 'core.ServicePort.port': 80, 'core.ServiceSpec.sessionAffinity': 'ClientIP' };

/** One scalar field of one Go type, at the first place where a kind has it. */
export interface Probed {
  name: string;
  path: (string | 0)[];
  zero: unknown;
}

/**
 * Two objects that reach every Go type of a kind that is not in `seen`: one with no scalar field, and one with the
 * zero value in each.
 */
export function zeroProbe(definitions: any, root: string, seen: Set<string>) {
  const fields: Probed[] = [];
  const build = (schema: any, path: Probed['path'], owner: string): [bare: any, zeroed: any] | undefined => {
    if (owner in GIVEN) return [GIVEN[owner], GIVEN[owner]];
    const name: string | undefined = (schema.$ref ?? schema.allOf?.[0].$ref)?.split('/').at(-1);
    if (schema.type === 'array') {
      const item = build(schema.items, [...path, 0], '');
      return item?.[0] && [[item[0]], [item[1]]];
    }
    const zero = name?.endsWith('.IntOrString') ? 0 : ZERO[schema.type];
    if (zero !== undefined && owner !== '') fields.push({ name: owner, path, zero });
    if (zero !== undefined) return [undefined, zero];
    if (name === undefined || seen.has(name) || !definitions[name].properties) return undefined;
    seen.add(name);
    const [bare, zeroed]: any[] = [{}, {}];
    for (const [key, property] of Object.entries(definitions[name].properties)) {
      if (path.length === 0 && ['apiVersion', 'kind', 'metadata', 'status'].includes(key)) continue;
      [bare[key], zeroed[key]] =
        build(property, [...path, key], `${name.split('.').at(-3)}.${name.split('.').at(-1)}.${key}`) ?? [];
    }
    return [bare, zeroed];
  };
  const [bare, zeroed] = build({ $ref: root }, [], '') ?? [];
  return { bare, zeroed, fields };
}

export function shapeAt(root: Shape, path: Probed['path']): Shape {
  return path.reduce<Shape>((shape, step) => (shape.type === 'list' ? shape.items : childOf(shape, `${step}`)!), root);
}

export function reach(object: any, path: Probed['path']): unknown {
  return path.reduce((value, step) => value?.[step], object);
}
