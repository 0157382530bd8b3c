//! The host's formatter. Expected texts are those of C and of OpenCL's examples.

use clutch_ptx::printf::{HEADER_SIZE, create_header, format_buffer, get_used_size};

fn create_record(format_index: u32, data: &[u8]) -> Vec<u8> {
    let size = (8 + data.len()).next_multiple_of(8);
    let mut record = [&(size as u32).to_le_bytes(), &format_index.to_le_bytes(), data].concat();
    record.resize(size, 0xAA);
    record
}

fn format_records(format: &[u8], records: &[u8]) -> Vec<u8> {
    let mut buffer = [&create_header(HEADER_SIZE + records.len()), records].concat();
    buffer[..8].copy_from_slice(&(records.len() as u64).to_le_bytes());
    let mut output = Vec::new();
    format_buffer(&buffer, &[format.to_vec()], &mut output);
    output
}

#[track_caller]
fn assert_output(format: &str, data: &[u8], expected: &str) {
    let output = format_records(format.as_bytes(), &create_record(0, data));
    assert_eq!(String::from_utf8_lossy(&output), expected, "format {format:?}");
}

#[test]
fn integers_follow_flags_and_length_modifiers() {
    for (format, value, expected) in [
        ("%d", -10, "-10"),
        ("%+5i|", 10, "  +10|"),
        ("%-5d|", 10, "10   |"),
        ("% d", 10, " 10"),
        ("%05d", -10, "-0010"),
        ("%06.5d", 100, " 00100"),
        ("%.0d", 0, ""),
        ("%.d", 0, ""),
        ("%u", -1, "4294967295"),
        ("%#o", 8, "010"),
        ("%#x", 255, "0xff"),
        ("%#06X", 255, "0X00FF"),
        ("%#x", 0, "0"),
        ("%hhd", 200, "-56"),
        ("%hhx", -1, "ff"),
        ("%hu", -1, "65535"),
        ("%3c|", 65, "  A|"),
        ("%-3c|", 65, "A  |"),
    ] {
        assert_output(format, &i32::to_le_bytes(value), expected);
    }
    for (format, value, expected) in [
        ("%ld", i64::MIN, "-9223372036854775808"),
        ("%lu", -1, "18446744073709551615"),
        ("%zx", 1 << 40, "10000000000"),
        ("%p", 0xABC, "0xabc"),
    ] {
        assert_output(format, &value.to_le_bytes(), expected);
    }
}

#[test]
fn floats_match_c() {
    for (format, value, expected) in [
        ("%f", 10.3456, "10.345600"),
        ("%lf", -0.0, "-0.000000"),
        ("%.0f", 2.5, "2"),
        ("%#.0f", 3.0, "3."),
        ("%+08.2f", 3.14259, "+0003.14"),
        ("%e", 1234.5, "1.234500e+03"),
        ("%.2E", 1e-300, "1.00E-300"),
        ("%g", 0.00001234, "1.234e-05"),
        ("%g", 100000.0, "100000"),
        ("%G", 1e10, "1E+10"),
        ("%#g", 1.0, "1.00000"),
        ("%a", 1.5, "0x1.8p+0"),
        ("%a", 0.0, "0x0p+0"),
        ("%.6a", 0.1, "0x1.99999ap-4"),
        ("%10.2A", 9990.235, "0X1.38P+13"),
        ("%f", f64::INFINITY, "inf"),
        ("%06F", f64::NEG_INFINITY, "  -INF"),
        ("%e", f64::NAN, "nan"),
    ] {
        assert_output(format, &value.to_le_bytes(), expected);
    }
}

#[test]
fn vector_elements_are_separated_by_commas() {
    let floats = [1f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).concat();
    assert_output("%2.2v4hlf", &floats, "1.00,2.00,3.00,4.00");
    assert_output("%v3g", &floats[..12], "1,2,3");
    assert_output("%#v4hhx", &[0xFA, 0xFB, 0xFC, 0xFD], "0xfa,0xfb,0xfc,0xfd");
    assert_output("%3v2hd", &[0xFF, 0xFF, 7, 0], " -1,  7");
    assert_output("%v2hg", &[0x00, 0x3C, 0x00, 0xC1], "1,-2.5");
    assert_output("%v2le", &[0.5, 8.0].map(f64::to_le_bytes).concat(), "5.000000e-01,8.000000e+00");
}

#[test]
fn arguments_are_aligned_to_their_padded_size() {
    let mut data = [0; 76];
    (data[0], data[32], data[40], data[48], data[64], data[66], data[68], data[72]) =
        (1, 2, 3, 4, 5, 6, 7, 8);
    assert_output("%d %v3ld %v3hd %d", &data, "1 2,3,4 5,6,7 8");
}

#[test]
fn strings_follow_the_arguments() {
    let data = [&[0; 24][..], b"first\0\0third\0"].concat();
    assert_output("%7s|%-2s|%.3s", &data, "  first|  |thi");
    let record = create_record(0, b"\0\0\0\0\0\0\0\0\xE9\0");
    assert_eq!(format_records(b"\xFF%2s", &record), b"\xFF \xE9");
}

#[test]
fn invalid_specifier_is_printed_with_the_rest_of_its_format() {
    assert_output("100%% %d", &[5, 0, 0, 0], "100% 5");
    for tail in ["%", "%n %d", "%v5d", "%v2s", "%v2hhf", "%hhhd", "%*d", "%99999999999999999999d"] {
        assert_output(&format!("%d {tail}"), &[5, 0, 0, 0], &format!("5 {tail}"));
    }
}

#[test]
fn output_ends_at_a_malformed_record() {
    let valid = create_record(0, &[7, 0, 0, 0]);
    let too_long = [255, 0, 0, 0, 0, 0, 0, 0];
    for malformed in [&[0; 8][..], &too_long, &create_record(1, &[0; 4]), &create_record(0, &[])] {
        assert_eq!(format_records(b"%d", &[&valid, malformed, &valid].concat()), b"7");
    }
}

#[test]
fn used_size_is_at_most_the_buffer_size() {
    let mut header = create_header(100);
    assert_eq!(get_used_size(&header), HEADER_SIZE);
    header[..8].fill(0xFF);
    assert_eq!(get_used_size(&header), 96);
}
