import 'reflect-metadata';

// @peculiar/x509 needs the reflect-metadata polyfill before it loads. The import is dynamic because the bundler may
// reorder static imports that two commands share.
export const x509 = await import('@peculiar/x509');
