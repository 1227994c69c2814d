// The library. Its types must reach no other package, since the bundle is all that is installed.
export type { Shape } from './compare/shape.js';
export { InputError } from './yaml/input-error.js';
export type { Json, JsonObject } from './json/value.js';
export type { Answer, Inquiry, Probe, Refusal } from './kinds/inquiry.js';
export type { KubeObject, ObjectName, Resource } from './kube/object.js';
export { decide, diff, normalize, shapeOf, type Decision, type Difference, type Question } from './library/compare.js';
export { main, type Kind, type Kinds, type Translation } from './library/kinds.js';
