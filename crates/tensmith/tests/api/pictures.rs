use crate::tensor_files::{counting, read, written};
use crate::{assert_fails, ports};
use tensmith::DType::{self, *};
use tensmith::{Result, Tensor, Tensors};

/// The picture as an input of that dtype and shape receives it.
fn fitted(file: &[u8], dtype: DType, shape: &str) -> Result<Tensor> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("picture.PNG");
    std::fs::write(&path, file).unwrap();
    Tensors::read(path, &ports(&[("x", dtype, shape)])).map(|found| found["x"].clone())
}

fn png(shape: &[usize], samples: &[u8]) -> Vec<u8> {
    written("png", &bytes(shape, samples)).unwrap()
}

fn bytes(shape: &[usize], samples: &[u8]) -> Tensor {
    Tensor::from_slice(shape, samples).unwrap()
}

#[test]
fn a_picture_takes_the_layout_of_the_input() {
    let (packed, planar) = ([1, 2, 3, 4, 5, 6], [1, 4, 2, 5, 3, 6]);
    let file = png(&[1, 2, 3], &packed);
    assert_eq!(fitted(&file, U8, "1 h w 3").unwrap(), bytes(&[1, 1, 2, 3], &packed));
    assert_eq!(fitted(&file, U8, "h w 3").unwrap(), bytes(&[1, 2, 3], &packed));
    assert_eq!(fitted(&file, U8, "n 3 h w").unwrap(), bytes(&[1, 3, 1, 2], &planar));
    assert_eq!(fitted(&file, U8, "n num_channels h w").unwrap(), bytes(&[1, 3, 1, 2], &planar));
    assert_eq!(fitted(&file, U8, "3 1 2").unwrap(), bytes(&[3, 1, 2], &planar));
}

#[test]
fn the_pictures_size_settles_a_shape_with_two_readings() {
    let file = written("png", &counting(U8, &[5, 3, 3])).unwrap();
    assert_eq!(fitted(&file, U8, "1 3 5 3").unwrap().bytes()[..3], [0, 3, 6]);
}

#[test]
fn channels_are_added_and_dropped_to_fit() {
    let grey = png(&[1, 2], &[10, 200]);
    assert_eq!(fitted(&grey, U8, "h w").unwrap(), bytes(&[1, 2], &[10, 200]));
    assert_eq!(fitted(&grey, U8, "h w 4").unwrap().bytes(), [10, 10, 10, 255, 200, 200, 200, 255]);
    let rgba = png(&[2, 2, 4], &[9, 9, 9, 0].repeat(4));
    assert_eq!(fitted(&rgba, U8, "h w 3").unwrap().bytes(), [9; 12]);
    assert_eq!(fitted(&rgba, U8, "1 1 h w").unwrap().bytes(), [9; 4]);
}

#[test]
fn floats_are_samples_over_255_and_come_back_unchanged() {
    let samples = counting(U8, &[16, 16, 3]);
    let floats = fitted(&written("png", &samples).unwrap(), F32, "1 3 16 16").unwrap();
    let red: Vec<_> = samples.bytes().iter().step_by(3).map(|&sample| f32::from(sample) / 255.0).collect();
    assert_eq!(floats.as_slice::<f32>().unwrap()[..256], red);
    assert_eq!(read("png", &written("png", &floats).unwrap()).unwrap(), samples);
}

#[test]
fn floats_outside_zero_to_one_are_clamped() {
    let floats = Tensor::from_slice(&[1, 4], &[-1.0f32, 0.5, 7.0, f32::NAN]).unwrap();
    assert_eq!(read("png", &written("png", &floats).unwrap()).unwrap().bytes(), [0, 128, 255, 0]);
}

#[test]
fn sixteen_bits_are_kept_or_scaled() {
    let deep = Tensor::from_slice(&[1, 2], &[0x1234u16, 0xffff]).unwrap();
    let file = written("png", &deep).unwrap();
    assert_eq!(fitted(&file, U16, "h w").unwrap(), deep);
    assert_eq!(fitted(&file, U8, "h w").unwrap().bytes(), [0x12, 0xff]);
    assert_eq!(fitted(&file, F32, "h w").unwrap().as_slice(), Some(&[4660.0f32 / 65535.0, 1.0][..]));
}

#[test]
fn a_palette_is_looked_up() {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 2, 1);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(&[1, 2, 3, 40, 50, 60][..]);
    encoder.write_header().unwrap().write_image_data(&[1, 0]).unwrap();
    assert_eq!(fitted(&file, U8, "h w 3").unwrap().bytes(), [40, 50, 60, 1, 2, 3]);
}

#[test]
fn one_bit_grey_and_grey_with_alpha_are_widened() {
    let encoded = |color, depth, data: &[u8]| {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, 2, 1);
        encoder.set_color(color);
        encoder.set_depth(depth);
        encoder.write_header().unwrap().write_image_data(data).unwrap();
        file
    };
    let bilevel = encoded(png::ColorType::Grayscale, png::BitDepth::One, &[0b0100_0000]);
    assert_eq!(fitted(&bilevel, U8, "h w 3").unwrap().bytes(), [0, 0, 0, 255, 255, 255]);
    let translucent = encoded(png::ColorType::GrayscaleAlpha, png::BitDepth::Eight, &[10, 20, 30, 40]);
    assert_eq!(fitted(&translucent, U8, "h w 4").unwrap().bytes(), [10, 10, 10, 20, 30, 30, 30, 40]);
}

#[test]
fn a_photograph_is_turned_as_its_exif_says_whatever_its_extension() {
    let dark_on_the_left = [[0; 8], [255; 8]].concat().repeat(8);
    let plain = written("jpg", &bytes(&[8, 16], &dark_on_the_left)).unwrap();
    let turn_clockwise = b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let turned = fitted(&[&plain[..2], turn_clockwise, &plain[2..]].concat(), U8, "16 8").unwrap();
    let (top, bottom) = turned.bytes().split_at(64);
    assert!(top.iter().all(|&sample| sample < 8) && bottom.iter().all(|&sample| sample > 247), "{turned}");
}

#[test]
fn a_picture_that_does_not_fit_is_never_resized_or_guessed_at() {
    let file = png(&[1, 2, 3], &[0; 6]);
    let expected = "it is 2 wide and 1 high, but input \"x\" takes 1x3x224x320 f32: 320 wide and 224 high";
    assert_fails(fitted(&file, F32, "1 3 224 320"), expected);
    assert_fails(fitted(&file, F32, "a b d e"), "but a picture is NHWC");
    assert_fails(fitted(&file, F32, "8 3 h w"), "a batch of 1");
    assert_fails(fitted(&file, I64, "h w"), "u8, u16 or floats");
}

#[test]
fn a_picture_that_claims_more_than_the_file_holds_is_refused() {
    let mut file = written("jpg", &counting(U8, &[8, 8])).unwrap();
    let frame = file.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    file[frame + 5..][..4].copy_from_slice(&[0x30, 0, 0x30, 0]);
    assert_fails(read("jpg", &file), "claims 12288 by 12288 pixels");
}

#[test]
fn a_tensor_that_is_no_picture_is_refused() {
    assert_fails(written("png", &counting(F32, &[7])), "the tensor is 7 f32");
    assert_fails(written("png", &counting(U8, &[0, 5])), "empty");
    assert_fails(written("jpg", &counting(U8, &[2, 2, 4])), "alpha");
}
