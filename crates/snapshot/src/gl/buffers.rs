//! Buffer objects, with their contents and their mappings.

use super::Driver;
use super::calls::Calls;
use alloc::format;
use alloc::vec::Vec;
use framelight_api::added;
use framelight_api::gl::*;

/// Of the buffer that is bound. `None` if it is mapped in a way that forbids reading it.
fn contents(driver: &Driver, bytes: usize) -> Option<Vec<u8>> {
    let mut data = alloc::vec![0; bytes];
    // SAFETY: `data` has room for the buffer, and a mapping that succeeds has as many bytes.
    unsafe {
        if !driver.is_es {
            driver.try_call(
                "glGetBufferSubData",
                &[ARRAY_BUFFER],
                &[0, bytes, data.as_mut_ptr() as usize],
            )?;
            return Some(data);
        }
        let mapped = driver.try_call("glMapBufferRange", &[ARRAY_BUFFER], &[0, bytes, MAP_READ_BIT as usize]);
        data.as_mut_ptr().copy_from(mapped.filter(|&mapped| mapped != 0)? as *const u8, bytes);
    }
    driver.run("glUnmapBuffer", &[ARRAY_BUFFER]);
    Some(data)
}

fn add_bound(driver: &Driver, calls: &mut Calls, name: u32) {
    let get = |state| driver.number("glGetBufferParameteriv", &[ARRAY_BUFFER, state]).unwrap_or(0);
    let get_wide = |state| {
        let wide = driver.values::<u64>("glGetBufferParameteri64v", &[ARRAY_BUFFER, state]);
        wide.map_or_else(|| get(state).into(), |values| values[0])
    };
    let bytes = get_wide(BUFFER_SIZE);
    if bytes == 0 {
        return;
    }
    let data = contents(driver, bytes as usize);
    if data.is_none() {
        calls.add_missing(&format!("the contents of buffer {name}, which is mapped"));
    }
    let (function, last) = match get(BUFFER_IMMUTABLE_STORAGE) {
        0 => ("glBufferData", get(BUFFER_USAGE)),
        _ if driver.is_es => ("glBufferStorageEXT", get(BUFFER_STORAGE_FLAGS)),
        _ => ("glBufferStorage", get(BUFFER_STORAGE_FLAGS)),
    };
    if let Some(function) = framelight_api::find(function.as_bytes()) {
        let words = [ARRAY_BUFFER.into(), bytes, data.is_some().into(), last.into()];
        calls.0.add(function, &words, data.as_deref().map(|data| (2, data)).as_slice());
    }
    if get(BUFFER_MAPPED) != 0 {
        let address = driver.pointer("glGetBufferPointerv", &[ARRAY_BUFFER, BUFFER_MAP_POINTER]);
        let kept_access = get(BUFFER_ACCESS_FLAGS) & !(MAP_INVALIDATE_BUFFER_BIT | MAP_INVALIDATE_RANGE_BIT);
        let words = [address, get_wide(BUFFER_MAP_OFFSET), get_wide(BUFFER_MAP_LENGTH), kept_access.into()];
        calls.0.add(added::MAP, &words, &[]);
    }
}

pub fn add(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsBuffer");
    calls.add_names(BUFFER, &names);
    for name in names {
        driver.run("glBindBuffer", &[ARRAY_BUFFER, name]);
        calls.add("glBindBuffer", &[ARRAY_BUFFER, name]);
        add_bound(driver, calls, name);
    }
}
